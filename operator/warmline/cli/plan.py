"""`warmline plan`. Everything heavy is imported once the flags have been checked."""

import atexit
import gc

import typer

from warmline.cli.flag_groups import flag_groups
from warmline.cli.output import FAULT, check_outputs, files_of, say, show, write_output
from warmline.cli.replay import simulating
from warmline.cli.servers import verify_target
from warmline.tools.plan.flags import PlanFlags
from warmline.tools.serving.flags import VerifyFlags
from warmline.tools.values import require_extra


@flag_groups
def plan(flags: PlanFlags, verifying: VerifyFlags) -> None:
    """Size a fleet for a load and an SLO, with no cluster. Exits 1 if no fleet holds the SLO.

    \b
    warmline plan --profile resnet.json --slo 200ms --rate 1600
    warmline plan --profile resnet.json --slo 200ms --trace day.csv --cold-start 5m
    warmline plan --pipeline stages.yaml --slo 250ms --rate 2000
    warmline plan --profile steps.csv --ttft 1s --tpot 55ms --trace requests.csv
    """
    require_extra("sim", "plan")
    # Importing and compiling make many lasting objects, and looking for garbage among them takes a fifth of a plan.
    gc.set_threshold(1_000_000)
    atexit.register(gc.freeze)

    check_outputs({"--save-policy": flags.save_policy, "--report": flags.report}, flags.inputs | files_of(verifying))
    verification = verify_target(verifying, flags.model)

    from warmline.tools.plan.policy import as_yaml
    from warmline.tools.plan.run import run_plan

    with simulating() as on_progress:
        answer = run_plan(flags, on_progress, verification)
    show(answer, flags.json, flags.report)
    if flags.save_policy and answer.policies:
        write_output(flags.save_policy, as_yaml(answer.policies))
    elif flags.save_policy:
        say(f"{flags.save_policy} was not written, as no policy holds the SLO")
    if not answer.holds:
        raise typer.Exit(FAULT)
