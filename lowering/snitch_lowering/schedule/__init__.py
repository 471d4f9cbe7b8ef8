"""What a nest becomes on one hart, and what that costs. Planner and kernel stage both ask."""
