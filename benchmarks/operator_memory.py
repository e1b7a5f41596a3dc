"""The leading operator's memory in its pod, with one policy that scales real Triton pods up and down."""

import time

from prometheus_client.parser import text_string_to_metric_families

from e2e.testbed.bed import open_testbed
from e2e.testbed.load import Load
from e2e.testbed.model import Model
from e2e.testbed.policy import Policy
from e2e.testbed.workload import Workload

DURATION_S = 100


def main() -> None:
    with open_testbed() as bed:
        bed.release.install()
        workload = Workload(bed.cluster, "memory", Model())
        load = Load(workload)
        policy = Policy(workload)
        workload.wait_until_ready()
        load.play([(0, 10), (30, 70), (50, 10)])
        resident_mib = []
        for _ in range(DURATION_S // 5):
            time.sleep(5)
            families = {family.name: family for family in text_string_to_metric_families(bed.release.metrics())}
            resident_mib.append(families["process_resident_memory_bytes"].samples[0].value / 2**20)
        print(
            f"The leader with one policy, over {DURATION_S} s and {len(policy.scalings())} changes of replicas: "
            f"at most {max(resident_mib):.0f} MiB resident (target: 150 MiB)"
        )


if __name__ == "__main__":
    main()
