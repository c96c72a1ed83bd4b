import subprocess

from tests.support.processes import NURSERY, fixture_command


def test_a_nursery_that_speaks_no_tls_does_not_load_openssl(world, client):
    client.service("register", cmd=fixture_command("server"))
    subprocess.run([*NURSERY, "list"], env=world.env, check=True, capture_output=True)
    assert not [it.path for it in client.nursery.memory_maps() if "libcrypto" in it.path]
