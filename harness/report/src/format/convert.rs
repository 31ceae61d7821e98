//! Makes a stored type, and the conversions both ways, from one entry of the format.

use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// A type that has a stored form.
pub(crate) trait Stored {
    type Form: Serialize + DeserializeOwned;

    fn store(&self) -> Self::Form;
    fn load(form: Self::Form) -> Self;
}

pub(crate) fn serialize<T: Stored, S: Serializer>(value: &T, to: S) -> Result<S::Ok, S::Error> {
    value.store().serialize(to)
}

pub(crate) fn deserialize<'a, T: Stored, D: Deserializer<'a>>(from: D) -> Result<T, D::Error> {
    T::Form::deserialize(from).map(T::load)
}

/// `TYPE => FORM`, then how to store a value and how to load a form.
macro_rules! convert {
    ($(<$($each:ident),*>)? for $type:ty => $form:ty, $store:expr, $load:expr $(,)?) => {
        impl$(<$($each: Stored),*>)? Stored for $type {
            type Form = $form;

            fn store(&self) -> $form {
                let store: fn(&Self) -> $form = $store;
                store(self)
            }

            fn load(form: $form) -> Self {
                let load: fn($form) -> Self = $load;
                load(form)
            }
        }
    };
}

convert!(<T> for Box<T> => T::Form, |value| T::store(value), |form| Box::new(T::load(form)));
convert!(<T> for Option<T> => Option<T::Form>,
    |value| value.as_ref().map(T::store),
    |form| form.map(T::load),
);
convert!(<T> for Vec<T> => Vec<T::Form>,
    |values| values.iter().map(T::store).collect(),
    |forms| forms.into_iter().map(T::load).collect(),
);
convert!(<T> for (String, T) => (String, T::Form),
    |(name, value)| (name.clone(), value.store()),
    |(name, form)| (name, T::load(form)),
);

macro_rules! stored_as_is {
    ($($type:ty),*) => {
        $(convert!(for $type => $type, Clone::clone, |form| form);)*
    };
}

macro_rules! stored_struct {
    ($name:ident { $($(#[$option:meta])* $key:literal => $field:ident: $type:ty,)* }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(crate) struct $name {
            $($(#[$option])* #[serde(rename = $key)] $field: <$type as Stored>::Form,)*
        }

        convert!(for model::$name => $name,
            |value| $name { $($field: value.$field.store(),)* },
            |form| Self { $($field: Stored::load(form.$field),)* },
        );
    };
}

macro_rules! stored_enum {
    ($name:ident {
        $($word:literal => $variant:ident $({ $($key:literal => $field:ident: $type:ty),* })?,)*
    }) => {
        #[derive(serde::Serialize, serde::Deserialize)]
        pub(crate) enum $name {
            $(#[serde(rename = $word)]
            $variant $({ $(#[serde(rename = $key)] $field: $type),* })?,)*
        }

        convert!(for model::$name => $name,
            |value| match *value {
                $(Self::$variant $({ $($field),* })? => $name::$variant $({ $($field),* })?,)*
            },
            |form| match form {
                $($name::$variant $({ $($field),* })? => Self::$variant $({ $($field),* })?,)*
            },
        );
    };
}

pub(super) use {convert, stored_as_is, stored_enum, stored_struct};
