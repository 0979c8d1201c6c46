//! Finds where a component's memory is in the node's own.
//!
//! wasmtime shows a component's memory only to the code that reads a value out of it. So this calls the plugin's `tasks`,
//! and takes the result as a type whose `Lift` notes the memory's address and ignores the names.

use wasmtime::component::__internal::{CanonicalAbiInfo, InstanceType, InterfaceType, LiftContext};
use wasmtime::component::{ComponentType, Instance, Lift};
use wasmtime::{AsContextMut, Result};

type TaskNames = Vec<String>;

/// The start of the memory from which an instance returns values. The engine never moves a memory.
pub struct MemoryAddress(usize);

impl MemoryAddress {
    pub async fn of(instance: Instance, mut store: impl AsContextMut<Data: Send>) -> Result<Self> {
        let tasks = instance.get_typed_func::<(), (Self,)>(&mut store, "tasks")?;
        Ok(tasks.call_async(store, ()).await?.0)
    }

    /// # Safety
    ///
    /// The instance must exist and not run for as long as the slice is used, and its memory must have `size` bytes or more.
    pub unsafe fn bytes(&self, size: usize) -> &[u8] {
        // SAFETY: the address came from a slice of the whole memory, which never moves or shrinks.
        unsafe { std::slice::from_raw_parts(std::ptr::with_exposed_provenance(self.0), size) }
    }
}

// SAFETY: it has the layout of the type that it stands for.
unsafe impl ComponentType for MemoryAddress {
    type Lower = <TaskNames as ComponentType>::Lower;

    const ABI: CanonicalAbiInfo = TaskNames::ABI;

    fn typecheck(ty: &InterfaceType, types: &InstanceType<'_>) -> Result<()> {
        TaskNames::typecheck(ty, types)
    }
}

// SAFETY: it reads nothing of the value.
unsafe impl Lift for MemoryAddress {
    fn linear_lift_from_flat(context: &mut LiftContext<'_>, _: InterfaceType, _: &Self::Lower) -> Result<Self> {
        Ok(Self(context.memory().as_ptr().expose_provenance()))
    }

    fn linear_lift_from_memory(context: &mut LiftContext<'_>, _: InterfaceType, _: &[u8]) -> Result<Self> {
        Ok(Self(context.memory().as_ptr().expose_provenance()))
    }
}
