"""What the running agent costs, beside cAdvisor and two bare peers. See docs/performance.md."""
