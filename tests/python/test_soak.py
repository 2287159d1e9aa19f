import json
import subprocess
import sys
from pathlib import Path

from clouds import SERVICES, installed
from clusters import Network


def test_a_short_campaign_of_faults_changes_no_sample(servers):
    Network(servers)  # which skips where there can be none
    installed(SERVICES / "s3/bin/minio")
    command = [sys.executable, Path(__file__).with_name("soak.py"), "--seconds", "40"]
    result = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    report = json.loads(result.stdout)
    assert report["failures"] == []
    assert sum(report["faults"].values()) >= 6
    assert report["samples"] >= 1500
