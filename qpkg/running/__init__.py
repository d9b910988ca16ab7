"""Running chapters: their parameters, jobs and results, and the site."""
