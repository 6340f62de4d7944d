"""Drawing Block Kit from text that other people, tools and models wrote."""
