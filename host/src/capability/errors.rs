//! `thallo:plugin/errors`: why the node did not do what a guest asked.

use super::Error;

impl Error {
    pub(super) fn into_text(self) -> String {
        let (Self::Denied(text) | Self::Invalid(text) | Self::TooLarge(text) | Self::Failed(text)) = self;
        text
    }

    /// Puts `subject` before the error's text.
    pub(super) fn about(mut self, subject: &str) -> Self {
        let (Self::Denied(text) | Self::Invalid(text) | Self::TooLarge(text) | Self::Failed(text)) = &mut self;
        *text = format!("{subject}: {text}");
        self
    }
}

impl From<thallo_core::job::Invalid> for Error {
    fn from(invalid: thallo_core::job::Invalid) -> Self {
        Self::Invalid(super::clip(invalid.to_string(), 1024))
    }
}
