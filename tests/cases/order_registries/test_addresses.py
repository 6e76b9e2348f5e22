from library.web import app


def test_all_lower_case():
    for rule in app.url_map.iter_rules():
        assert rule.rule.islower()
