"""What the data say to do: the comparison of the arms, checks, verdicts, safety and forecasts."""
