import subprocess
from pathlib import Path

import yaml

from tests.support.monitoring import alerts, dashboard_queries
from tests.support.promtool import promtool

CASES = Path(__file__).with_name("alerts.test.yaml")


def run_promtool(*args):
    done = subprocess.run([promtool(), *args], capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr


def test_the_alerts_fire_when_they_should():
    run_promtool("test", "rules", CASES)


def test_each_alert_is_seen_to_fire_and_to_keep_quiet_and_is_documented(pytestconfig):
    checks = [check for case in yaml.safe_load(CASES.read_text())["tests"] for check in case["alert_rule_test"]]
    names = {alert["alert"] for alert in alerts()}
    assert {(check["alertname"], "exp_alerts" in check) for check in checks} == {
        (name, fires) for name in names for fires in (True, False)
    }
    page = (pytestconfig.rootpath / "docs" / "operating" / "monitoring.md").read_text()
    assert [name for name in names if f"| `{name}` |" not in page] == []


def test_the_dashboards_queries_are_valid(tmp_path):
    queries = [query.replace("$__rate_interval", "5m") for query in dashboard_queries()]
    rules = [{"record": f"panel_{number}", "expr": query} for number, query in enumerate(queries)]
    (tmp_path / "rules.yaml").write_text(yaml.safe_dump({"groups": [{"name": "dashboard", "rules": rules}]}))
    run_promtool("check", "rules", tmp_path / "rules.yaml")
