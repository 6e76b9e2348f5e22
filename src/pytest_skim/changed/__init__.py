"""`--skim-changed`: from the difference that git shows to the test files that it can reach."""
