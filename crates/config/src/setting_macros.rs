//! The macros that declare settings.
//!
//! A declaration is the only place that gives a setting's key, type, default, description, and who
//! may set it. The struct, its reader and the tables of `docs/configuration.md` all come from it:
//!
//! ```text
//! /// The description, for the docs.
//! #[set_by(Repository, Agent)]        optional; the user may always set it
//! pub key: Type as Format = default;
//! ```
//!
//! `as Format` names a type of [`crate::value_types`] that checks the value, if `Type` alone does not. The
//! default is written in TOML. A setting without one is an `Option`, unless it is `= required`.

/// Who may set a setting besides the user.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum WhoMaySet {
    /// In its `.inspan/config.toml`.
    Repository,
    /// With a flag, for a child task.
    Agent,
}

pub(crate) struct KeyDeclaration {
    pub(crate) name: &'static str,
    pub(crate) set_by: &'static [WhoMaySet],
    #[cfg(test)]
    pub(crate) type_name: &'static str,
    #[cfg(test)]
    pub(crate) default: &'static str,
    #[cfg(test)]
    pub(crate) description: &'static str,
}

/// Declares the settings of a table that stands alone. `read` fills in the defaults.
macro_rules! settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[doc = $doc:literal])+
            $field_visibility:vis $key:ident: $type:ty $(as $format:ty)? $(= $default:tt)?;
        )+}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, PartialEq, Eq)]
        $visibility struct $name {$(
            $(#[doc = $doc])+
            $field_visibility $key: $crate::setting_macros::setting!(@type $type $(, $default)?),
        )+}

        impl $name {
            pub(crate) const KEYS: &[$crate::setting_macros::KeyDeclaration] =
                &[$($crate::setting_macros::setting!(@key $key, [$($format,)? $type], [$($default)?], [], $($doc)+)),+];

            pub(crate) fn read(table: &mut $crate::toml_reader::Table) -> Result<Self, $crate::ConfigError> {
                table.accept(Self::KEYS.iter().map(|key| key.name));
                Ok(Self {$(
                    $key: $crate::setting_macros::setting!(@read table, $key, [$($format,)? $type] $(, $default)?),
                )+})
            }
        }
    };
}

/// Declares settings that several files may give. Each field holds what one file says, and the
/// method of the same name gives the value with its default filled in.
macro_rules! layered_settings {
    (
        $(#[$attribute:meta])*
        $visibility:vis struct $name:ident {$(
            $(#[doc = $doc:literal])+
            $(#[set_by($($setter:ident),+)])?
            $key:ident: $type:ty $(as $format:ty)? $(= $default:tt)?;
        )+}
    ) => {
        $(#[$attribute])*
        #[derive(Clone, Debug, Default, PartialEq, Eq)]
        $visibility struct $name {$(
            $(#[doc = $doc])+
            pub $key: Option<$type>,
        )+}

        impl $name {
            pub(crate) const KEYS: &[$crate::setting_macros::KeyDeclaration] = &[$(
                $crate::setting_macros::setting!(@key $key, [$($format,)? $type], [$($default)?], [$($($setter)+)?], $($doc)+)
            ),+];

            pub(crate) fn read(table: &mut $crate::toml_reader::Table) -> Result<Self, $crate::ConfigError> {
                Ok(Self { $($key: $crate::setting_macros::setting!(@read table, $key, [$($format,)? $type]),)+ })
            }

            /// Fills in what this layer leaves unset from a weaker one.
            pub(crate) fn or(self, weaker: &Self) -> Self {
                Self { $($key: self.$key.or_else(|| weaker.$key.clone()),)+ }
            }

            $($crate::setting_macros::setting!(@method $key, $type, [$($format,)? $type] $(, $default)?);)+
        }
    };
}

/// The parts of one declaration. In `[Format, Type]`, the first is what the TOML is read as.
macro_rules! setting {
    (@type $type:ty) => { Option<$type> };
    (@type $type:ty, $default:tt) => { $type };

    (@key $key:ident, [$format:ty $(, $type:ty)?], [$($default:tt)?], [$($setter:ident)*], $($doc:literal)+) => {
        $crate::setting_macros::KeyDeclaration {
            name: stringify!($key),
            set_by: &[$($crate::setting_macros::WhoMaySet::$setter),*],
            #[cfg(test)]
            type_name: <$format as $crate::toml_reader::FromTomlItem>::TYPE_NAME,
            #[cfg(test)]
            default: stringify!($($default)?),
            #[cfg(test)]
            description: concat!($($doc),+),
        }
    };

    (@read $table:ident, $key:ident, [$format:ty $(, $type:ty)?]) => {
        $table.get::<$format>(stringify!($key))?.map(Into::into)
    };
    (@read $table:ident, $key:ident, [$format:ty $(, $type:ty)?], required) => {
        $table.require::<$format>(stringify!($key))?.into()
    };
    (@read $table:ident, $key:ident, [$format:ty $(, $type:ty)?], $default:tt) => {
        $table
            .get::<$format>(stringify!($key))?
            .unwrap_or_else(|| $crate::toml_reader::parse_default(stringify!($default)))
            .into()
    };

    (@method $key:ident, $type:ty, $formats:tt) => {};
    (@method $key:ident, $type:ty, [$format:ty $(, $same:ty)?], $default:tt) => {
        pub fn $key(&self) -> $type {
            let default = || $crate::toml_reader::parse_default::<$format>(stringify!($default)).into();
            self.$key.clone().unwrap_or_else(default)
        }
    };
}

pub(crate) use {layered_settings, setting, settings};
