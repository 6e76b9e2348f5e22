"""`skim pytest`: runs that go on from a pytest which has been paused in its start-up."""
