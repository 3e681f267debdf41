from types import SimpleNamespace

from bringup.server.access import Caller, Callers, Roles
from bringup.store.tokens import AccessToken


def test_a_caller_is_reused_only_until_a_role_a_repository_or_the_token_changes():
    full_names, roles = {1: "o/one", 2: "o/two", 3: "o/three"}, {1: "admin", 2: "admin", 3: "admin"}
    callers = Callers(SimpleNamespace(full_names=full_names), lambda person: Roles(None, roles))
    token = AccessToken(7, "ada", "admin", 0, None, person=1)
    first = callers.of(token)
    assert callers.of(token) is first

    roles[1] = "viewer"
    assert callers.of(token).repo_roles == {"o/one": "viewer", "o/two": "admin", "o/three": "admin"}
    del full_names[2]
    assert callers.of(token).repo_roles == {"o/one": "viewer", "o/three": "admin"}
    assert callers.of(token._replace(role="developer", repos=(3,))) == Caller("ada", None, {"o/three": "developer"})
    assert first.repo_roles == {"o/one": "admin", "o/two": "admin", "o/three": "admin"}
