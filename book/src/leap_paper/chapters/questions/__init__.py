"""Three questions that the paper's reviewers asked."""
