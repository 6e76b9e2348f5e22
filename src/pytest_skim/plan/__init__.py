"""Selection + facts + records -> verdicts. No I/O."""
