"""Several processes predict, and the main one alone writes to the folder."""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import timedelta
from threading import Lock, Thread
from typing import Any

from detectron2.utils import comm
from torch import distributed

from ..io.entries import Entry
from ..results.store import Store
from ..results.writer import Keep


@contextmanager
def single_writer(store: Store | None) -> Iterator[Keep]:
    """Yield the main process's `Store.add` to every process. Only the main one has a `store`."""
    others, group = range(1, comm.get_world_size()), None
    if others:
        group = distributed.new_group(backend="gloo", timeout=timedelta(days=30))

    def send(value: object, rank: int) -> None:
        distributed.send_object_list([value], rank, group)

    def receive(rank: int) -> Any:
        distributed.recv_object_list(box := [None], rank, group)
        return box[0]

    def serve(store: Store, rank: int) -> None:
        while request := receive(rank):
            reply = None
            try:
                store.add(*request)
            except Exception as error:  # it is raised in the process that asked
                reply = error
            send(reply, rank)

    if store:
        servers = [Thread(target=serve, args=(store, rank), daemon=True) for rank in others]
        for server in servers:
            server.start()
        yield store.add
        for server in servers:
            server.join()
        return
    turn = Lock()

    def add(entry: Entry, pictures: Mapping[str, bytes]) -> None:
        with turn:
            send((entry, pictures), 0)
            if error := receive(0):
                raise error

    yield add
    send(None, 0)
