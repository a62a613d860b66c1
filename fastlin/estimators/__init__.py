"""The public estimators. They check parameters and delegate, and hold no maths."""
