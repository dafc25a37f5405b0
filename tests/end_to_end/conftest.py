import pytest

from sigray import Verifier


@pytest.fixture(scope="session")
def check_claims(two_signer_store_path):
    """A function that checks a document. Each claim is a string of space-separated signers."""
    verifier = Verifier("shipped", two_signer_store_path)
    profiles = {signer: verifier.profile(signer) for signer in ("one", "two")}
    verifier.store.close()

    def check_document(document, *claims, **options):
        claim_profiles = [[profiles[signer] for signer in claim.split()] for claim in claims]
        return verifier.check(document, claim_profiles, **options)

    return check_document


@pytest.fixture(scope="session")
def verify_document(check_claims):
    """A function that verifies a document against the signer "one"."""
    return lambda document, **options: check_claims(document, "one", **options)[0]
