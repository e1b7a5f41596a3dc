"""The decision: no I/O, no clock and no randomness. `decide.py` runs the steps of docs/decision.md in order.

What it is told: `observation`, which `pods/` checks and sorts into samples.
1. Cold start: `cold_start`, from which `timing` takes every wait.
2. Demand: `demand`, and for a language model the `shape` of its requests.
3. Capacity: `capacity/`, with the priors of `models/`. The same `latency` readings give the `attainment`.
4. The queues: `queues/`.
5. Headroom: `headroom/`. `need` adds the steps up.
6. Limits: `limits/`, with `engine` as a cross-check and the budget's `grant`.
What it says: `decision` and `explain`. What outlives a restart: `memory`. What history gives back: `past`.
"""
