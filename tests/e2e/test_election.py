"""The election against the real API server, on clocks that the tests move."""

import re
from contextlib import ExitStack, closing

import pytest

from batchwarden.controller import StartupError
from batchwarden.controller.election import Election, LeaseSettings
from batchwarden.controller.presence import Presence
from batchwarden.kube.leases import Leases, lease_name

LEASES = "/apis/coordination.k8s.io/v1/namespaces/default/leases"


class Replica:
    def __init__(self, lease, presence):
        self.now, self.presence = 0, presence
        self.election = Election(lease, presence, lambda: self.now)

    async def leads_at(self, now, leases):
        self.now = now
        await self.election.take_turn(leases)
        return self.election.is_leading()


@pytest.fixture
def name(request):
    return lease_name(request.node.name[-60:].lower(), ())


@pytest.fixture
def replica(name):
    with ExitStack() as stack:
        yield lambda duration=150, namespace="default": Replica(
            LeaseSettings(namespace, name, duration), stack.enter_context(closing(Presence()))
        )


@pytest.fixture
async def leases(box, monkeypatch):
    monkeypatch.setenv("KUBECONFIG", str(box.control_plane.kubeconfig))
    async with Leases.connect() as connected:
        yield connected


def edit(box, name, **spec):
    box.control_plane.api.request("PATCH", f"{LEASES}/{name}", {"spec": spec}, "application/merge-patch+json")


def test_lease_names_are_valid_distinct_and_fixed():
    scopes = [("prod-eu", ()), ("prod_eu", ()), ("prod-eu-", ()), ("prod-eu", ["a"]), ("prod-eu", ["a", "b"])]
    names = [lease_name(*scope) for scope in [*scopes, ("a" + "_" * 62, ())]]
    assert all(re.fullmatch(r"[a-z0-9-]*[a-z0-9](\.[a-z0-9]+)?", name) for name in names)
    assert len(set(names)) == len(names)
    assert (names[0], lease_name("prod-eu", ["b", "a"])) == ("batchwarden-prod-eu", "batchwarden-prod-eu.a8ff65175e")


async def test_a_silent_leader_stops_before_a_standby_starts(replica, leases):
    first, second = replica(), replica(duration=30)
    assert [await first.leads_at(0, leases), await second.leads_at(0, leases)] == [True, False]
    leadership = first.election.leadership
    assert [await first.leads_at(99, leases), await second.leads_at(160, leases)] == [True, False]
    first.now = 198
    assert leadership.holds()
    first.now = 199
    assert not leadership.holds()
    assert [await second.leads_at(now, leases) for now in (309, 310)] == [False, True], "the holder's duration counts"
    assert not await first.leads_at(310, leases)


async def test_a_late_renewal_begins_a_new_term(replica, leases):
    only = replica()
    await only.leads_at(0, leases)
    leadership = only.election.leadership
    assert await only.leads_at(120, leases)
    assert not leadership.holds()


@pytest.mark.parametrize("year", [1999, 2999])
async def test_the_holders_clock_is_not_believed(box, name, replica, leases, year):
    await replica().leads_at(0, leases)
    edit(box, name, renewTime=f"{year}-01-01T00:00:00.000000Z")
    standby = replica()
    assert [await standby.leads_at(now, leases) for now in (0, 149, 150)] == [False, False, True]


async def test_a_dead_holder_is_succeeded_at_once_only_if_it_ran_here(box, name, replica, leases, monkeypatch):
    monkeypatch.setenv("POD_NAME", "operator-0")
    first, second, third = replica(), replica(), replica()
    assert [await first.leads_at(0, leases), await second.leads_at(0, leases)] == [True, False]
    first.presence.close()
    assert await second.leads_at(0, leases)

    pod, _, token = second.presence.identity.split("_")
    edit(box, name, holderIdentity=f"{pod}_elsewhere_{token}")
    second.presence.close()
    assert (pod, await third.leads_at(0, leases)) == ("operator-0", False)


async def test_only_the_holder_releases_the_lease_and_it_is_taken_at_once(replica, leases):
    first, second, third = replica(), replica(), replica()
    assert [await first.leads_at(0, leases), await second.leads_at(0, leases)] == [True, False]
    await second.election.resign(leases)
    assert not await third.leads_at(0, leases)
    await first.election.resign(leases)
    assert [first.election.is_leading(), await third.leads_at(0, leases)] == [False, True]


async def test_deleting_the_lease_makes_no_second_leader(box, name, replica, leases):
    first, second = replica(), replica()
    assert [await first.leads_at(0, leases), await second.leads_at(0, leases)] == [True, False]
    box.control_plane.api.request("DELETE", f"{LEASES}/{name}")
    assert [await second.leads_at(1, leases), await first.leads_at(1, leases)] == [False, True]


async def test_a_missing_namespace_is_named(replica, leases):
    with pytest.raises(StartupError, match="Create the namespace nowhere"):
        await replica(namespace="nowhere").leads_at(0, leases)


async def test_a_standby_that_could_never_take_over_says_so_at_its_start(box, replica, leases, monkeypatch):
    await replica().leads_at(0, leases)
    api, rbac = box.control_plane.api, "/apis/rbac.authorization.k8s.io/v1/namespaces/default"
    named = {"metadata": {"name": "lease-reader"}}
    api.request("POST", "/api/v1/namespaces/default/serviceaccounts", named)
    rule = {"apiGroups": ["coordination.k8s.io"], "resources": ["leases"], "verbs": ["get", "create"]}
    api.request("POST", f"{rbac}/roles", named | {"rules": [rule]})
    binding = {"roleRef": {"kind": "Role", "name": "lease-reader"}}
    binding["subjects"] = [{"kind": "ServiceAccount", "name": "lease-reader", "namespace": "default"}]
    api.request("POST", f"{rbac}/rolebindings", named | binding)
    token = api.request("POST", "/api/v1/namespaces/default/serviceaccounts/lease-reader/token", {})["status"]["token"]
    box.control_plane.write_kubeconfig(box.folder / "lease-reader", token)
    monkeypatch.setenv("KUBECONFIG", str(box.folder / "lease-reader"))
    async with Leases.connect() as limited:
        with pytest.raises(StartupError, match=r"Grant get, create and update on leases\S+ in the namespace default"):
            await replica().leads_at(0, limited)
