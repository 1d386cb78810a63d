import re

from support.neighbours import metric


def test_gateway_loads_its_https_server_for_its_first_visitor_and_never_the_key_code(site):
    site.start_cloud()
    site.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    gateway = site.start_gateway("plant", "mosquitto")

    def loaded():
        return set(re.findall(r"\| +(uvicorn|starlette|cryptography)\b", gateway.log))

    assert loaded() == set()
    assert metric(gateway, "cloud_connected") is not None
    assert loaded() == {"uvicorn", "starlette"}
