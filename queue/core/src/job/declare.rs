//! The macro that turns the table in `options.rs` into every type that lists a job's options.

use std::collections::BTreeMap;

/// Declares the options of a job. It defines:
///
/// - `Options`, which a job's record holds and `job show` prints;
/// - `stored`, the form of `Options` in a store;
/// - `JobRequest`, the JSON form of a new job;
/// - `option_setters!`, the methods of `JobBuilder`.
///
/// Each row has the option's name and its type in `Options`. Then come:
///
/// - `tag`, its number in a stored record, which must never change or be used again;
/// - `value`, its type when it is set;
/// - `argument`, the type that its builder method takes, if it has such a method;
/// - `request`, further attributes of its field in `JobRequest`.
macro_rules! declare_options {
    (
        set by producers {$(
            $(#[doc = $doc:literal])*
            $name:ident: $type:ty {
                tag: $tag:literal, value: $value:ty $(, argument: $argument:ty)? $(, request: $(#[$request:meta])+)? $(,)?
            }
        )*}
        set by thallo {$(
            $(#[$own_attribute:meta])*
            $own_name:ident: $own_type:ty { tag: $own_tag:literal }
        )*}
    ) => {
        /// A job's optional settings.
        #[derive(Clone, Debug, Default, PartialEq, serde::Serialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        pub struct Options {
            $($(#[doc = $doc])* pub $name: $type,)*
            $($(#[$own_attribute])* pub $own_name: $own_type,)*
        }

        /// The JSON form of a new job. Only `task` is required.
        #[derive(Debug, serde::Deserialize, serde::Serialize)]
        #[cfg_attr(feature = "openapi", derive(utoipa::ToSchema))]
        #[serde(deny_unknown_fields, expecting = "a job: an object with a `task`")]
        pub struct JobRequest {
            pub task: super::Task,
            #[serde(default, deserialize_with = "super::json::name_or_number", skip_serializing_if = "Option::is_none")]
            pub id: Option<super::JobId>,
            /// Reaches the handler as its exact text.
            #[serde(default, deserialize_with = "super::json::even_if_null", skip_serializing_if = "Option::is_none")]
            #[cfg_attr(feature = "openapi", schema(value_type = Option<serde_json::Value>))]
            pub payload: Option<Box<serde_json::value::RawValue>>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub payload_text: Option<String>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub payload_base64: Option<String>,
            #[serde(default, deserialize_with = "super::json::name_or_number", skip_serializing_if = "Option::is_none")]
            pub queue: Option<super::Queue>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub delay: Option<crate::time::Period>,
            #[serde(skip_serializing_if = "Option::is_none")]
            pub run_at: Option<crate::time::Timestamp>,
            $(
                $(#[doc = $doc])*
                #[serde(default, skip_serializing_if = "Option::is_none")]
                $($(#[$request])+)?
                pub $name: Option<$value>,
            )*
        }

        impl JobRequest {
            /// The names of its fields, but for those of the payload.
            pub(crate) const FIELDS: &[&str] = &["task", "id", "queue", "delay", "run_at", $(stringify!($name)),*];

            /// A job with nothing but its task.
            pub fn new(task: super::Task) -> Self {
                let (id, queue, payload, payload_text, payload_base64, delay, run_at) = Default::default();
                Self { task, id, queue, payload, payload_text, payload_base64, delay, run_at, $($name: None),* }
            }

            /// Copies in those of `options` that a producer can set.
            pub(super) fn set_options(&mut self, options: &Options) {
                $(self.$name = $crate::job::declare::OptionField::value(&options.$name).cloned();)*
            }

            /// Moves the options out of the request.
            pub(super) fn take_options(&mut self) -> Options {
                Options {
                    $($name: self.$name.take().map(Into::into).unwrap_or_default(),)*
                    $($own_name: None,)*
                }
            }
        }

        /// Stores `Options` as a list of tags with their values. An option that is not set takes no bytes, and a new
        /// option leaves old records readable.
        pub(super) mod stored {
            use serde::de::{self, DeserializeSeed, Deserializer, SeqAccess, Visitor};
            use serde::ser::{SerializeSeq, Serializer};

            use $crate::job::declare::OptionField;

            use super::*;

            pub fn serialize<S: Serializer>(options: &Options, serializer: S) -> Result<S::Ok, S::Error> {
                let is_set = [$(options.$name.value().is_some(),)* $(options.$own_name.is_some(),)*];
                let mut list = serializer.serialize_seq(Some(is_set.into_iter().map(usize::from).sum()))?;
                $(options.$name.value().map(|value| list.serialize_element(&($tag as u32, value))).transpose()?;)*
                $(options.$own_name.value().map(|value| list.serialize_element(&($own_tag as u32, value))).transpose()?;)*
                list.end()
            }

            pub fn deserialize<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Options, D::Error> {
                deserializer.deserialize_seq(List)
            }

            struct List;

            impl<'de> Visitor<'de> for List {
                type Value = Options;

                fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str("a list of job options")
                }

                fn visit_seq<A: SeqAccess<'de>>(self, mut list: A) -> Result<Options, A::Error> {
                    let mut options = Options::default();
                    while list.next_element_seed(Entry(&mut options))?.is_some() {}
                    Ok(options)
                }
            }

            /// Reads one tag and its value into the options.
            struct Entry<'a>(&'a mut Options);

            impl<'de> DeserializeSeed<'de> for Entry<'_> {
                type Value = ();

                fn deserialize<D: Deserializer<'de>>(self, deserializer: D) -> Result<(), D::Error> {
                    deserializer.deserialize_tuple(2, self)
                }
            }

            impl<'de> Visitor<'de> for Entry<'_> {
                type Value = ();

                fn expecting(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
                    f.write_str("a job option's tag and value")
                }

                fn visit_seq<A: SeqAccess<'de>>(self, mut pair: A) -> Result<(), A::Error> {
                    match pair.next_element::<u32>()? {
                        $(Some($tag) => self.0.$name.set(pair.next_element()?),)*
                        $(Some($own_tag) => self.0.$own_name.set(pair.next_element()?),)*
                        _ => return Err(de::Error::custom("it has an unknown option")),
                    }
                    Ok(())
                }
            }
        }

        macro_rules! option_setters {
            () => {$(
                $crate::job::declare::option_setter!($(#[doc = $doc])* $name $($argument)?);
            )*};
        }
        pub(super) use option_setters;
    };
}
pub(super) use declare_options;

/// One method of `JobBuilder`, or none for an option that has no `argument`.
macro_rules! option_setter {
    ($(#[$doc:meta])* $name:ident) => {};
    ($(#[$doc:meta])* $name:ident $argument:ty) => {
        $(#[$doc])*
        pub fn $name(self, $name: $argument) -> Self {
            self.set(stringify!($name), $name, |request| &mut request.$name)
        }
    };
}
pub(super) use option_setter;

/// The type of a field of `Options`. Its default means that the option is not set.
pub(super) trait OptionField: Default + From<Self::Value> {
    type Value;

    /// The option's value, if it is set.
    fn value(&self) -> Option<&Self::Value>;

    fn set(&mut self, value: Option<Self::Value>) {
        *self = value.map(Self::from).unwrap_or_default();
    }
}

impl<T> OptionField for Option<T> {
    type Value = T;

    fn value(&self) -> Option<&T> {
        self.as_ref()
    }
}

impl OptionField for i32 {
    type Value = Self;

    fn value(&self) -> Option<&Self> {
        (*self != 0).then_some(self)
    }
}

impl<K, V> OptionField for BTreeMap<K, V> {
    type Value = Self;

    fn value(&self) -> Option<&Self> {
        (!self.is_empty()).then_some(self)
    }
}
