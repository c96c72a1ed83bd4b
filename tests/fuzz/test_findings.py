"""The fuzz targets hold for their seeds, and for each input that once broke one."""

import pytest

from tests.fuzz import targets

FINDINGS = {
    targets.proxy_requests: [b"GET /\nA: b HTTP/1.1\r\nHost: a.localhost\r\n\r\n"],
    # Shallow enough to read, and too deep to write.
    targets.registry: [
        b'{"services":[],"x":%b}' % (b"[" * depth + b"]" * depth) for depth in range(900, 1000)
    ],
}


@pytest.mark.parametrize("target", targets.SEEDS, ids=lambda target: target.__name__)
def test_a_target_holds_for_its_seeds_and_findings(target):
    for data in targets.SEEDS[target] + FINDINGS.get(target, []):
        target(data)
