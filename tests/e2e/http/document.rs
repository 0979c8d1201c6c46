//! `/openapi.json`

use super::*;

/// Lists the names of a schema's properties. It follows references, and the parts of `allOf`.
fn properties(document: &Value, schema: &Value) -> Vec<String> {
    if let Some(reference) = schema["$ref"].as_str() {
        return properties(document, document.pointer(&reference[1..]).unwrap());
    }
    let parts = schema["allOf"].as_array().into_iter().flatten().flat_map(|part| properties(document, part));
    schema["properties"].as_object().into_iter().flat_map(|own| own.keys().cloned()).chain(parts).collect()
}

fn references(value: &Value) -> Vec<&str> {
    match value {
        Value::Object(map) => {
            map.get("$ref").and_then(Value::as_str).into_iter().chain(map.values().flat_map(references)).collect()
        }
        Value::Array(list) => list.iter().flat_map(references).collect(),
        _ => Vec::new(),
    }
}

#[test]
fn the_document_is_whole_and_describes_each_field_of_a_job_and_each_route_of_the_manual() {
    let (_site, _node, api) = serving_node(Store::Sqlite, "");
    let document = api.get("/openapi.json").json(200);
    let references = references(&document);
    assert!(!references.is_empty() && document["paths"]["/v1/jobs"].is_object(), "the document is empty");
    for reference in references {
        assert!(document.pointer(&reference[1..]).is_some(), "{reference} is missing");
    }
    api.post("/v1/jobs", json!({"task": "probe", "id": "a"})).json(202);
    let described = properties(&document, &document["components"]["schemas"]["WholeJob"]);
    for field in api.get("/v1/jobs/a?wait=2m").json(200).as_object().unwrap().keys() {
        assert!(described.contains(field), "{field} is not described in the schema WholeJob");
    }
    let manual = std::fs::read_to_string(root().join("docs/reference/http.md")).unwrap();
    for path in document["paths"].as_object().unwrap().keys() {
        let stem = path.trim_end_matches("{order}").trim_end_matches("{action}");
        assert!(manual.contains(stem), "docs/reference/http.md lacks {path}");
    }
}
