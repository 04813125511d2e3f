"""The pages, the questions and the script of the class in docs/lesson.md."""
