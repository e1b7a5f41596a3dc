"""What the reporter sends is stored by a real API server, and reads back as the same status."""

import json
from dataclasses import replace

from e2e.integration.test_crd import ROOT, policy
from tests.api.policies import spec
from tests.controller.reported import Reported
from tests.controller.test_token_reports import FIRST, LATER, TOKENS
from warmline.api.crd import CRD_NAME
from warmline.controller.policy import read_policy


def test_a_language_models_status_is_stored_whole_and_leaves_nothing_behind(api_server):
    api_server.kubectl("apply", "--filename", ROOT / "crds")
    api_server.kubectl("wait", "--for=condition=Established", f"crd/{CRD_NAME}")
    api_server.kubectl("create", "namespace", "status")
    api_server.kubectl("--namespace=status", "create", "-f", "-", stdin=policy("p", spec=spec()))
    reported = Reported()
    # Unset fields go as null, inside the list too, where a merge patch does not remove them.
    untimed = replace(LATER, share=None, least_share=None, most_share=None, replica_items_per_s=None)
    language = {"tokens": replace(TOKENS, objectives=(FIRST, untimed)), "capacity": None, "gpus_per_replica": 3 / 7}
    try:
        for fields in ({}, language, {}):
            reported.tick(**fields)
            patch = ("--subresource=status", "--type=merge", "-p", json.dumps({"status": reported.status}))
            stored = api_server.kubectl("--namespace=status", "patch", "ias/p", *patch, "-o", "json").stdout
            assert read_policy(json.loads(stored)).status == reported.reporter.status
        assert reported.writes == 3
    finally:
        api_server.kubectl("--namespace=status", "delete", "ias/p")
