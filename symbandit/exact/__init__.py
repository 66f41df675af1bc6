"""The atlas, exact sets, competitiveness, and bounds on regret (SymPy, Arb, HiGHS)."""
