"""Made-up logs in the layouts of nccl-tests, from a link of a known speed. None is a recording."""

SIZES = [2**power for power in range(20, 34, 2)]
START_US = 30.0

# The factor as nccl-tests documents it, the redop and root columns, and whether count is one rank's share.
COLLECTIVES = {
    "all_reduce": (lambda n: 2 * (n - 1) / n, "sum", -1, False),
    "reduce_scatter": (lambda n: (n - 1) / n, "sum", -1, True),
    "all_gather": (lambda n: (n - 1) / n, "none", -1, True),
    "alltoall": (lambda n: (n - 1) / n, "none", -1, True),
    "hypercube": (lambda n: (n - 1) / n, "none", -1, True),
    "gather": (lambda n: (n - 1) / n, "none", 0, True),
    "scatter": (lambda n: (n - 1) / n, "none", 0, True),
    "reduce": (lambda n: 1, "sum", 0, False),
    "broadcast": (lambda n: 1, "none", 0, False),
    "sendrecv": (lambda n: 1, "sum", -1, False),
}


def figures(collective, ranks, size, link_gbps):
    factor = COLLECTIVES[collective][0](ranks)
    time_us = START_US + size * factor / link_gbps / 1e3
    return time_us, size / time_us / 1e3, size / time_us / 1e3 * factor


def log(
    collective="all_reduce", ranks=8, *, era=2025, link_gbps=200.0, sizes=SIZES, error=None, extra="", host="gpu-a"
):
    """Logs name the collective from 2025, count wrong values from 2022, and give microseconds from 2019."""
    _, redop, root, is_shared = COLLECTIVES[collective]
    kept = {"redop": redop, "root": str(root)}
    kept = {name: cell for name, cell in kept.items() if era >= 2022 or cell not in ("none", "-1")}
    only_out_of_place = collective in ("alltoall", "sendrecv")
    error = error or ("0" if era >= 2022 else "0e+00" if only_out_of_place else "2e-07")
    # Until 2022 the error of a half that is not supported was printed all the same.
    in_place = ("1e+00" if 2019 <= era < 2022 else "N/A") if only_out_of_place else error
    last = "#wrong" if era >= 2022 else "error" if era >= 2019 else "res"
    half = f"     time   algbw   busbw {last}" + "    i_min" * bool(extra)
    lines = [f"# Collective test starting: {collective}_perf"] * (era >= 2025)
    lines += [
        f"# nThread 1 nGpus 1 minBytes {sizes[0]} maxBytes {sizes[-1]} step: 4(factor) warmup iters: 5 iters: 20 "
        f"validation: {int(error != 'N/A')}",
        "#",
        "# Using devices",
        *(
            f"#  Rank {rank:2}{' Group  0' * (era >= 2022)} Pid {700 + rank:6} on {host:>10} device {rank % 8:2} "
            f"[0x{rank % 8:02}] Made-up GPU"
            for rank in range(ranks)
        ),
        "#",
        ("#       size         count" if era >= 2019 else "#      bytes             N")
        + f"      type{''.join(f'{name:>8}' for name in kept)}{half * 2}",
    ]
    for size in sizes:
        time_us, algbw, busbw = figures(collective, ranks, size, link_gbps)
        time = f"{time_us / 1e3:.3f}" if era < 2019 else f"{time_us:.{0 if time_us >= 1e4 else 1}f}"
        lines.append(
            f"{size:12}  {size // 4 // (ranks if is_shared else 1):12}     float"
            + "".join(f"{cell:>8}" for cell in kept.values())
            + "".join(f"  {time:>7}  {algbw:6.2f}  {busbw:6.2f}  {each:>5}{extra}" for each in (error, in_place))
        )
    return "\n".join([*lines, "# Out of bounds values : 0 OK", "#", ""])
