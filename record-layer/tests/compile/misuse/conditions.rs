use record_layer::prelude::*;

#[derive(Field)]
enum Color {
    Red,
}

#[derive(Field)]
enum State {
    Open(u8),
}

fn get_cutoff() -> u8 {
    18
}

macro_rules! declare {
    ($name:ident, $($conditions:tt)*) => {
        #[record($($conditions)*)]
        struct $name {
            #[key]
            id: u32,
            age: u8,
            name: String,
            color: Color,
            state: State,
            tags: Vec<u8>,
        }
    };
}

declare!(WrongValue, count(when(age >= "adult")));
declare!(WrongEquality, count(when(name != 1)));
declare!(Unordered, count(when(color < Color::Red)));
declare!(NotOptional, count(when(age != None)));
declare!(NotBoolean, count(when(!age)));
declare!(NotText, count(when(age.starts_with("1"))));
declare!(NotCollection, count(when(age.contains(1))));
declare!(WrongElement, count(when(tags.contains("a"))));
declare!(WrongEnum, count(when(matches!(state, Color::Red))));
declare!(NotConstant, count(when(age > get_cutoff())));

declare!(TwoFields, count(when(age < id)));
declare!(UnknownField, count(when(agee > 1)));
declare!(Arithmetic, count(when(age + 1 > 2)));
declare!(UnknownMethod, count(when(name.is_empty())));
declare!(NestedAssignment, count(when(!(age = 1))));
declare!(VariantFields, count(when(matches!(state, State::Open(1)))));

fn main() {}
