;; Joins the engine to the node. build/glue.js fills in each {{name}}, and adds a function for each import and export.
;;
;; A JavaScript value is an i64, with its tag in the high half. An integer has the tag 0.
;; A function that JavaScript can call has the type $native: context, `this`, and the arguments' count and address.

(type $native (func (param i32 i64 i32 i32) (result i64)))

(import "engine" "memory" (memory 0))
(import "engine" "__indirect_function_table" (table $functions 0 funcref))
(import "forward" "table" (table $forwarded 0 funcref))
(import "engine" "malloc" (func $malloc (param i32) (result i32)))
(import "engine" "free" (func $free (param i32)))
(import "engine" "qjs_get_context_ptr" (func $context (result i32)))
(import "engine" "qjs_execute_pending_job" (func $run_microtask (result i32)))
(import "engine" "JS_Call" (func $call (param i32 i64 i64 i32 i32) (result i64)))
(import "engine" "JS_GetException" (func $take_exception (param i32) (result i64)))
(import "engine" "JS_FreeValue" (func $free_value (param i32 i64)))
(import "engine" "JS_PromiseState" (func $promise_state (param i32 i64) (result i32)))
(import "engine" "JS_PromiseResult" (func $promise_result (param i32 i64) (result i64)))
(import "engine" "JS_GetRuntime" (func $runtime (param i32) (result i32)))
(import "engine" "JS_SetMaxStackSize" (func $set_stack_limit (param i32 i32)))
{{imports}}

(global $undefined i64 (i64.const 0x300000000))
(global $exception i64 (i64.const 0x600000000))

;; What JavaScript calls. src/engine/native.js describes them.

(func $native.malloc (type $native)
  (i64.extend_i32_u (call $malloc (i32.load (local.get 3)))))

(func $native.free (type $native)
  (call $free (i32.load (local.get 3)))
  (global.get $undefined))

(func $native.runMicrotasks (type $native) (local $status i32)
  (loop $next
    (br_if $next (i32.gt_s (local.tee $status (call $run_microtask)) (i32.const 0))))
  (select (global.get $exception) (global.get $undefined) (local.get $status)))

(func $native.runMicrotask (type $native)
  (select (global.get $exception) (global.get $undefined) (i32.lt_s (call $run_microtask) (i32.const 0))))

(func $native.promiseState (type $native)
  (i64.extend_i32_u (call $promise_state (local.get 0) (i64.load (local.get 3)))))

(func $native.promiseResult (type $native)
  (call $promise_result (local.get 0) (i64.load (local.get 3))))

;; What the engine calls.

(func $track_rejection (param $context i32) (param $promise i64) (param $reason i64) (param $is_handled i32) (param i32)
  (i64.store offset=0 (i32.const {{arguments}}) (local.get $promise))
  (i64.store offset=8 (i32.const {{arguments}}) (local.get $reason))
  (i64.store offset=16 (i32.const {{arguments}}) (i64.extend_i32_u (local.get $is_handled)))
  ;; The call fails if the stack is full. The engine does not expect an exception from here.
  (if (call $fails (i64.load (i32.const {{onRejection}})) (i32.const 3) (i32.const {{arguments}}))
    (then (call $free_value (local.get $context) (call $take_exception (local.get $context))))))

;; The error of a stack overflow is made while the stack is full, where the engine would refuse to call any function.
;; It makes no such check for an object whose class has a `call`, so this is one. It allows a little more stack meanwhile.
(func $prepare_stack_trace (param $context i32) (param i64) (param $this i64) (param $count i32) (param $arguments i32) (param i32) (result i64)
  (call $set_stack_limit (call $runtime (local.get $context)) (i32.const {{spareStackLimit}}))
  (call $call (local.get $context) (i64.load (i32.const {{formatStack}})) (local.get $this) (local.get $count) (local.get $arguments))
  (call $set_stack_limit (call $runtime (local.get $context)) (i32.const {{stackLimit}})))

;; Local time is UTC.
(func $host_get_timezone_offset (param i32 i32) (result i32)
  (i32.const 0))

(func $clock_time_get (param $is_monotonic i32) (param i64) (param $result i32) (result i32)
  (i64.store (local.get $result)
    (if (result i64) (local.get $is_monotonic)
      (then (call $wasi:clocks/monotonic-clock@0.2.6#now))
      (else
        (call $wasi:clocks/wall-clock@0.2.6#now (i32.const {{systemResult}}))
        (i64.add
          (i64.mul (i64.load (i32.const {{systemResult}})) (i64.const 1_000_000_000))
          (i64.load32_u offset=8 (i32.const {{systemResult}}))))))
  (i32.const 0))

(func $random_get (param $buffer i32) (param $length i32) (result i32)
  (call $wasi:random/random@0.2.6#get-random-bytes (i64.extend_i32_u (local.get $length)) (i32.const {{systemResult}}))
  (memory.copy (local.get $buffer) (i32.load (i32.const {{systemResult}})) (local.get $length))
  (call $free (i32.load (i32.const {{systemResult}})))
  (i32.const 0))

;; What the node calls.

(func $export (param $index i64) (result i32)
  (i64.store (i32.const {{arguments}}) (local.get $index))
  (if (call $fails (i64.load (i32.const {{onExport}})) (i32.const 1) (i32.const {{arguments}}))
    (then (unreachable)))
  (i32.const {{exportResult}}))

;; Calls a JavaScript function that returns nothing, and tells whether it threw.
(func $fails (param $function i64) (param $count i32) (param $arguments i32) (result i32)
  (i64.eq
    (call $call (call $context) (local.get $function) (global.get $undefined) (local.get $count) (local.get $arguments))
    (global.get $exception)))
