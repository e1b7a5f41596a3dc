from tests.docs.transcripts import run_page


def test_the_page_on_validating_is_true(tmp_path):
    ran = run_page("docs/validating.md", tmp_path)
    assert {each.words[2] for each in ran if each.words[0] == "warmline"} == {"scaling", "nccl"}
