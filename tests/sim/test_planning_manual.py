from tests.docs.transcripts import run_page


def test_the_worked_examples_print_what_the_page_says(tmp_path):
    words = {word for each in run_page("docs/planning.md", tmp_path) for word in each.words}
    assert {"profile", "--patch", "--rate", "--advise-batching", "--cold-start", "--pipeline", "--ttft"} <= words


def test_the_readme_s_plan_prints_what_it_says(tmp_path):
    assert any("plan" in each.words for each in run_page("README.md", tmp_path))
