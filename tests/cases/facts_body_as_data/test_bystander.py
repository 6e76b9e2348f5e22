def test_bystander():
    pass
