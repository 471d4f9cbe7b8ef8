from scripts.write_walkthrough import PAGE, page


def test_the_walkthrough_shows_what_the_compiler_prints():
    hint = "run `python -m scripts.write_walkthrough`, and see that the page's prose still holds"
    assert PAGE.read_text(encoding="utf-8") == page(), hint
