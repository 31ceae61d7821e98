"""The pytest plugin of atmostonce. The work is done by the `atmostonce` command, which is in the same wheel.

    pytest, with `explorer` ── atmostonce run ─┬─ pytest, with `trial`: one test under one plan
                   ▲                           ├─ ...
                   └─────── report.json ───────┘

This package has no API of its own: use `pytest --atmostonce` or `@pytest.mark.atmostonce`.
"""
