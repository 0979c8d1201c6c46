//! What `thallo plugin new` tells the user to do next.

/// The shell commands that take a new project to a passing test. They run in the project's folder.
pub struct FirstSteps {
    pub install: Vec<String>,
    pub test: &'static str,
    /// How to call this program after those commands.
    pub thallo: &'static str,
}
