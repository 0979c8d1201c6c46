//! A frame of a handler's stack.

use std::fmt;

use serde::{Deserialize, Serialize};

/// A call that has not returned yet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
pub struct Frame {
    /// A text in angle brackets, such as `<waiting in http.send>`, is a note from the node.
    pub function: String,
    pub file: Option<String>,
    pub line: Option<u32>,
}

impl Frame {
    /// A line of a stack that is no function.
    pub fn note(text: impl fmt::Display) -> Self {
        Self { function: format!("<{text}>"), file: None, line: None }
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (&self.function, &self.file, self.line) {
            (function, Some(file), Some(line)) => write!(f, "{function} ({file}:{line})"),
            (function, Some(file), None) => write!(f, "{function} ({file})"),
            (function, None, _) => function.fmt(f),
        }
    }
}
