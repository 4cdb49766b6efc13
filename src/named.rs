//! The public enums that a user chooses by name.

use crate::error::Error;
use crate::units::joined;
use crate::{Convention, GroupBy};

pub(crate) trait Named: Copy + 'static {
    const NAMES: &[(&str, Self)];

    fn named(wanted: &str) -> Result<Self, Error> {
        let choices = || joined(Self::NAMES.iter().map(|&(name, _)| name), ", ");
        let found = Self::NAMES.iter().find(|&&(name, _)| name == wanted);
        found
            .map(|&(_, value)| value)
            .ok_or_else(|| Error::usage(format!("'{wanted}' is none of {}", choices())))
    }
}

macro_rules! named {
    ($type:ty: $($name:literal => $variant:ident),+ $(,)?) => {
        impl $crate::named::Named for $type {
            const NAMES: &[(&str, Self)] = &[$(($name, Self::$variant)),+];
        }

        /// By the name that the command has for it.
        impl std::str::FromStr for $type {
            type Err = $crate::Error;

            fn from_str(name: &str) -> std::result::Result<Self, Self::Err> {
                $crate::named::Named::named(name)
            }
        }
    };
}
pub(crate) use named;

named!(Convention: "standard" => Standard, "pytorch" => Pytorch, "colossalai" => Colossalai);
named!(GroupBy:
    "shape" => Shape, "name" => Name, "family" => Family, "kernel" => Kernel, "module" => Module, "class" => Class,
    "source" => Source, "layer" => Layer, "phase" => Phase,
);
