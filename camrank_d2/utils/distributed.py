"""Starting processes, by `--num-gpus` or under torchrun, and keeping them in step."""

import os
import signal
import socket
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import cache, partial
from typing import Any, TypeVar

import torch
from detectron2.utils import comm
from torch import distributed, nn

from ..errors import CamrankError

Result = TypeVar("Result")
STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM)


def under_torchrun() -> bool:
    return "LOCAL_RANK" in os.environ and "WORLD_SIZE" in os.environ


def launch(
    main: Callable[[], Any], device: str, processes: int, machines: int, machine: int, url: str
) -> None:
    """Run `main` in each process. Unlike Detectron2's `launch`, it also runs on CPUs, on gloo."""
    if under_torchrun():
        processes = int(os.environ["LOCAL_WORLD_SIZE"])
    if device != "cpu" and processes > torch.cuda.device_count():
        raise CamrankError(
            f"{processes} GPUs were asked for and {torch.cuda.device_count()} found; "
            "ask for fewer, or use the processor (train: MODEL.DEVICE cpu; predict: --device cpu)"
        )
    if under_torchrun():
        machine, local = divmod(int(os.environ["RANK"]), processes)
        machines = int(os.environ["WORLD_SIZE"]) // processes
        _work(local, main, device, processes, machines, machine, "env://")
    elif processes * machines == 1:
        main()
    else:
        if url == "auto" and machines > 1:
            raise CamrankError("several machines need --dist-url tcp://FIRST_MACHINE:PORT")
        _spawn((main, device, processes, machines, machine, _local_url() if url == "auto" else url))


def on_main(action: Callable[[], Result]) -> Result:
    """Run `action` on the main process. All processes get its result, or its error."""
    outcome: Any = None
    gather = gatherer()
    if comm.is_main_process():
        try:
            outcome = action()
        except (CamrankError, OSError) as error:
            outcome = CamrankError(str(error))
    outcome = gather(outcome)[0]
    if isinstance(outcome, CamrankError):
        raise outcome
    return outcome


def gatherer() -> Callable[[Result], list[Result]]:
    """A function that gives each process the values of all, however long the slowest one takes."""
    if comm.get_world_size() == 1:
        return lambda value: [value]
    return partial(comm.all_gather, group=_patient_group(distributed.group.WORLD))


@cache
def _patient_group(world: object) -> Any:
    """One for each `world`, whose own group gives up after 30 minutes."""
    return distributed.new_group(backend="gloo", timeout=timedelta(days=30))


@contextmanager
def stopping_once() -> Iterator[Callable[[], None]]:
    """The first stop signal raises KeyboardInterrupt, unless the yielded function has been called.

    Later ones are ignored: under a launcher, one Ctrl-C reaches each process twice.
    """
    is_held = False

    def hold_on() -> None:
        nonlocal is_held
        is_held = True

    def stop(*_: object) -> None:
        if not is_held:
            hold_on()
            raise KeyboardInterrupt

    signals = STOP_SIGNALS if threading.current_thread() is threading.main_thread() else ()
    handlers = {number: signal.signal(number, stop) for number in signals}
    try:
        yield hold_on
    finally:
        for number, handler in handlers.items():
            signal.signal(number, handler)


def share_buffers(model: nn.Module) -> None:
    """Give all processes the main one's running statistics, which are the ones that are saved."""
    if comm.get_world_size() > 1:
        for buffer in model.buffers():
            distributed.broadcast(buffer, 0)


def _local_url() -> str:
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


def _spawn(arguments: tuple[Any, ...]) -> None:
    context = torch.multiprocessing.spawn(_work, arguments, nprocs=arguments[2], join=False)
    assert context is not None

    def forward(number: int, _: object) -> None:
        for process in context.processes:
            if process.is_alive():
                os.kill(process.pid, number)

    for number in STOP_SIGNALS:
        signal.signal(number, forward)
    try:
        while not context.join(grace_period=30):
            pass
    except torch.multiprocessing.ProcessExitedException as stopped:
        sys.exit(stopped.exit_code if stopped.exit_code > 0 else 1)


def _work(
    local: int,
    main: Callable[[], Any],
    device: str,
    processes: int,
    machines: int,
    machine: int,
    url: str,
) -> None:
    if device == "cpu":
        if "OMP_NUM_THREADS" not in os.environ:
            torch.set_num_threads(max(torch.get_num_threads() // processes, 1))
    else:
        torch.cuda.set_device(local)
    distributed.init_process_group(
        "gloo" if device == "cpu" else "nccl",
        init_method=url,
        world_size=processes * machines,
        rank=machine * processes + local,
    )
    for index in range(machines):
        group = distributed.new_group(list(range(index * processes, (index + 1) * processes)))
        if index == machine:
            comm._LOCAL_PROCESS_GROUP = group
    try:
        main()
    except CamrankError as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
    distributed.destroy_process_group()
