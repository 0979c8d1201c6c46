//! Lists the interfaces of which a plugin imports functions.

use std::collections::BTreeSet;

use wasmtime::component::types::ComponentItem;

use super::format::Compiled;

/// Gives each imported function as `INTERFACE#FUNCTION`, with no version.
pub fn imported_functions(compiled: &Compiled) -> BTreeSet<String> {
    let component = match compiled {
        Compiled::Handlers(component) | Compiled::Preview2Command(component) => component,
        Compiled::Preview1Command(module) => {
            return module.imports().map(|import| format!("{}#{}", import.module(), import.name())).collect();
        }
    };
    let (engine, mut functions) = (component.engine(), BTreeSet::new());
    for (interface, import) in component.component_type().imports(engine) {
        let ComponentItem::ComponentInstance(instance) = import.ty else { continue };
        let interface = interface.split_once('@').map_or(interface, |(name, _)| name);
        let names = instance.exports(engine).filter(|(_, item)| matches!(item.ty, ComponentItem::ComponentFunc(_)));
        functions.extend(names.map(|(name, _)| format!("{interface}#{name}")));
    }
    functions
}
