"""What a run gets of the secrets and variables of all repositories."""

from bringup.secrets.trust import Trust
from bringup.store.run_metadata import Attempt, Provenance, RunMetadata
from bringup.store.vault import ALL_REPOS, SecretScope


def test_a_repository_wins_over_all_repositories_and_trust_applies_to_both(lab):
    lab.project.configure('[projects."local/compiler".vars]\nfiled = "config"')
    server = lab.start().server
    vault, own, provider = server.vault, SecretScope(lab.repo.id), server.resource_provider
    for name in "SHARED", "OWN", "FILED", "PLACED":
        vault.put(ALL_REPOS, "variable", name, "all")
    vault.put(own, "variable", "OWN", "own")
    vault.put(SecretScope(lab.repo.id, "lab"), "variable", "PLACED", "lab")
    vault.put(ALL_REPOS, "secret", "PLAIN", "plain-secret")
    vault.put(ALL_REPOS, "secret", "GUARDED", "guarded-secret", protected=True)
    metadata = RunMetadata(Provenance(lab.repo.id, 0, "repository", "", "", "", "", None), Attempt(""))
    assert provider.had_protected_secrets(lab.repo, metadata, "")
    assert provider.masker(lab.repo).hide_text("a guarded-secret") == "a ***"
    vault.put(ALL_REPOS, "secret", "OWN", "stand-in")
    vault.put(own, "secret", "OWN", "own-secret", protected=True)

    lab.project.jobs("""
        main:
          runs-on: any
          environment: lab
          steps:
            - run: say ${{ vars.SHARED }} ${{ vars.OWN }} ${{ vars.FILED }} ${{ vars.PLACED }} ${{ secrets.PLAIN }}
    """)
    [run] = lab.push()
    lab.wait(run)
    assert "said: all own config lab ***" in lab.log(run)

    repository = provider.bare_repo(lab.repo).repository(lab.project.git("rev-parse", "HEAD"), "refs/heads/main", "")
    given = {
        origin: dict(provider.resources(lab.repo, repository, Trust(origin), ()).secrets)
        for origin in ("repository", "upload", "fork")
    }
    assert given == {
        "repository": {"PLAIN": "plain-secret", "GUARDED": "guarded-secret", "OWN": "own-secret"},
        "upload": {"PLAIN": "plain-secret"},
        "fork": {},
    }

    server.repos.remove(lab.repo)
    assert (vault.entries(own, "secret"), len(vault.entries(ALL_REPOS, "secret"))) == ([], 3)
