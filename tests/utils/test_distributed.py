from datetime import timedelta

from camrank_d2.utils import distributed


def test_the_others_wait_for_the_main_process_in_a_group_with_a_long_timeout(monkeypatch):
    groups = []
    monkeypatch.setattr(distributed.comm, "get_world_size", lambda: 2)
    monkeypatch.setattr(distributed.distributed, "new_group", lambda **options: options)
    monkeypatch.setattr(
        distributed.comm, "all_gather", lambda x, group: groups.append(group) or [x]
    )
    try:
        assert [distributed.on_main(lambda: 7) for _ in range(2)] == [7, 7]
    finally:
        distributed._patient_group.cache_clear()
    assert groups[0] is groups[1] and groups[0]["timeout"] > timedelta(days=7)
