//! The types and traits that wasmtime generates from the world `thallo:plugin`.

/// The interfaces whose types a recording stores. They are generated apart, since a type that holds a resource cannot be
/// serialized.
mod serializable {
    wasmtime::component::bindgen!({
        interfaces: "
            import thallo:plugin/http@1.1.0;
            import thallo:plugin/sql@1.1.0;
            import thallo:plugin/redis@1.1.0;
            import thallo:plugin/streams@1.1.0;
        ",
        imports: {
            "thallo:plugin/http": async,
            "thallo:plugin/sql": async,
            "thallo:plugin/redis": async,
            "thallo:plugin/poll.wait": async,
        },
        additional_derives: [serde::Serialize, serde::Deserialize],
    });
}

wasmtime::component::bindgen!({
    world: "plugin",
    with: {
        "thallo:plugin/errors": serializable::thallo::plugin::errors,
        "thallo:plugin/http": serializable::thallo::plugin::http,
        "thallo:plugin/sql": serializable::thallo::plugin::sql,
        "thallo:plugin/redis": serializable::thallo::plugin::redis,
        "thallo:plugin/poll": serializable::thallo::plugin::poll,
        "thallo:plugin/streams": serializable::thallo::plugin::streams,
    },
    imports: {
        "thallo:plugin/job": trappable,
        "thallo:plugin/state.get": async,
        "thallo:plugin/steps": async,
        "thallo:plugin/workflow.begin-step": async,
        "thallo:plugin/workflow.wait": async,
        "thallo:plugin/signals": async,
        "thallo:plugin/children": async,
        "thallo:plugin/sql-once": async,
        "thallo:plugin/calls.finish": async,
    },
    exports: { default: async },
});
