//! The types and traits that wasmtime generates from the world `thallo:plugin`.

wasmtime::component::bindgen!({
    world: "plugin",
    imports: {
        "thallo:plugin/job": trappable,
        "thallo:plugin/state.get": async,
        "thallo:plugin/steps": async,
        "thallo:plugin/workflow.begin-step": async,
        "thallo:plugin/workflow.wait": async,
        "thallo:plugin/http": async,
        "thallo:plugin/sql": async,
        "thallo:plugin/redis": async,
        "thallo:plugin/poll.wait": async,
        "thallo:plugin/calls.finish": async,
    },
    exports: { default: async },
});
