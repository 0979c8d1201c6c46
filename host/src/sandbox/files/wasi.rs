//! `wasi:filesystem`, which serves the folders in memory itself and leaves granted ones to wasmtime.
//!
//! Both kinds of descriptor are in the instance's one table of handles, where their types tell them apart.

use wasmtime::component::{HasData, Linker, Resource};
use wasmtime_wasi::WasiView;
use wasmtime_wasi::filesystem::{Descriptor as Granted, WasiFilesystemCtxView, WasiFilesystemView};
use wasmtime_wasi::p2::bindings::filesystem::preopens;
use wasmtime_wasi::p2::bindings::filesystem::types::{
    self, Advice, DescriptorFlags, DescriptorStat, DescriptorType, DirectoryEntry, DirectoryEntryStream, ErrorCode,
    HostDescriptor, HostDirectoryEntryStream, MetadataHashValue, NewTimestamp, OpenFlags, PathFlags,
};
use wasmtime_wasi::p2::{DynInputStream, DynOutputStream, FsError, FsResult};

use super::descriptor::{Descriptor, FileStream};
use super::taped;
use super::volume::Node;
use crate::capability::Charge;
use crate::capability::recording::FileUse;
use crate::sandbox::guest::Guest;

type Handle = Resource<Granted>;

/// The rest of a folder's entries, and the charge for holding them.
struct Listing(std::vec::IntoIter<DirectoryEntry>, #[expect(dead_code, reason = "it is held, not read")] Charge);

/// Replaces wasmtime's own `wasi:filesystem`, so call this after WASI has been added to the linker.
pub fn link(linker: &mut Linker<Guest>) -> wasmtime::Result<()> {
    linker.allow_shadowing(true);
    types::add_to_linker::<Guest, Filesystem>(linker, |guest| FilesystemView(guest))?;
    preopens::add_to_linker::<Guest, Filesystem>(linker, |guest| FilesystemView(guest))
}

struct Filesystem;

impl HasData for Filesystem {
    type Data<'a> = FilesystemView<'a>;
}

struct FilesystemView<'a>(&'a mut Guest);

impl FilesystemView<'_> {
    fn granted(&mut self) -> WasiFilesystemCtxView<'_> {
        self.0.filesystem()
    }

    /// Gives the descriptor behind `handle`, or none if the handle belongs to a granted folder.
    fn in_memory(&mut self, handle: &Handle) -> Option<Descriptor> {
        self.0.ctx().table.get(&Resource::<Descriptor>::new_borrow(handle.rep())).ok().cloned()
    }

    /// Puts `value` in the table, under a handle of the type that the guest knows it by.
    fn push<T: Send + 'static, Known: 'static>(&mut self, value: T) -> FsResult<Resource<Known>> {
        Ok(Resource::new_own(self.0.ctx().table.push(value)?.rep()))
    }

    /// Reads a granted folder's listing, and gives it sorted. The copy of the folder in a replay has another order.
    async fn sorted(&mut self, listing: Resource<DirectoryEntryStream>) -> FsResult<Resource<DirectoryEntryStream>> {
        let (mut entries, mut bytes) = (Vec::new(), 0);
        while let Some(entry) = self.granted().read_directory_entry(Resource::new_borrow(listing.rep())).await? {
            bytes += size_of_val(&entry) + entry.name.len();
            entries.push(entry);
        }
        HostDirectoryEntryStream::drop(&mut self.granted(), listing).map_err(FsError::trap)?;
        entries.sort_by(|a, b| a.name.cmp(&b.name));
        let charge = self.0.files.scratch.as_ref().and_then(|scratch| scratch.budget.charge(bytes).ok());
        self.push(Listing(entries.into_iter(), charge.ok_or(ErrorCode::InsufficientMemory)?))
    }

    fn writer(&mut self, file: Descriptor, offset: Option<u64>) -> FsResult<Resource<DynOutputStream>> {
        file.change(|_| Ok(()))?;
        self.push::<DynOutputStream, _>(Box::new(FileStream { file, offset }))
    }
}

impl preopens::Host for FilesystemView<'_> {
    fn get_directories(&mut self) -> wasmtime::Result<Vec<(Handle, String)>> {
        let mut all = preopens::Host::get_directories(&mut self.granted())?;
        for (number, (handle, _)) in all.iter().enumerate() {
            taped::opened(self.0, handle.rep(), Some((number, Default::default())));
        }
        for (root, path) in self.0.files.roots() {
            all.push((self.push(root)?, path));
        }
        Ok(all)
    }
}

impl types::Host for FilesystemView<'_> {
    fn convert_error_code(&mut self, error: FsError) -> wasmtime::Result<ErrorCode> {
        error.downcast()
    }

    fn filesystem_error_code(&mut self, error: Resource<wasmtime::Error>) -> wasmtime::Result<Option<ErrorCode>> {
        self.granted().filesystem_error_code(error)
    }
}

/// Defines methods that run their body on a descriptor in memory, and pass any other on to wasmtime. What follows `uses`
/// is what the method does with its `path`.
macro_rules! methods {
    ($(fn $name:ident($this:ident, $found:pat $(, $argument:ident: $kind:ty)*) -> $output:ty $([uses $path:ident: $how:ident])? $body:block)*) => {$(
        async fn $name(&mut self, handle: Handle $(, $argument: $kind)*) -> FsResult<$output> {
            let $this = self;
            match $this.in_memory(&handle) {
                Some($found) => $body,
                None => {
                    $(taped::before_use($this.0, handle.rep(), &$path, FileUse::$how).await?;)?
                    HostDescriptor::$name(&mut $this.granted(), handle $(, $argument)*).await
                }
            }
        }
    )*};
}

impl HostDescriptor for FilesystemView<'_> {
    methods! {
        fn advise(this, _, offset: u64, length: u64, advice: Advice) -> () { Ok(()) }
        fn sync(this, _) -> () { Ok(()) }
        fn sync_data(this, _) -> () { Ok(()) }
        fn get_flags(this, found) -> DescriptorFlags { Ok(found.flags) }
        fn get_type(this, found) -> DescriptorType { Ok(found.stat(&found.node).type_) }
        fn stat(this, found) -> DescriptorStat { Ok(found.stat(&found.node)) }
        fn stat_at(this, folder, flags: PathFlags, path: String) -> DescriptorStat [uses path: Look] {
            Ok(folder.stat(&*folder.find(&path)?))
        }
        fn metadata_hash(this, found) -> MetadataHashValue { Ok(identity(&found.node)) }
        fn metadata_hash_at(this, folder, flags: PathFlags, path: String) -> MetadataHashValue [uses path: Look] {
            Ok(identity(&*folder.find(&path)?))
        }
        fn set_times(this, found, accessed: NewTimestamp, modified: NewTimestamp) -> () {
            Ok(found.set_modified(&found.node, modified)?)
        }
        fn set_times_at(
            this, folder, flags: PathFlags, path: String, accessed: NewTimestamp, modified: NewTimestamp
        ) -> () {
            Ok(folder.set_modified(&*folder.find(&path)?, modified)?)
        }
        fn set_size(this, file, size: u64) -> () {
            // One small call can take much memory here, so the room is taken first and not at the next call.
            let growth = size.saturating_sub(file.stat(&file.node).size).try_into().unwrap_or(usize::MAX);
            if this.0.files.has_space_for(growth) {
                let held = this.0.held_bytes() + growth;
                this.0.memory.hold(held).await;
            }
            Ok(file.change(|file| file.resize(size))?)
        }
        fn read(this, file, length: u64, offset: u64) -> (Vec<u8>, bool) {
            let bytes = file.read(offset, length)?;
            Ok((bytes.to_vec(), bytes.is_empty()))
        }
        fn write(this, file, bytes: Vec<u8>, offset: u64) -> u64 {
            file.change(|file| file.write(Some(offset), &bytes))?;
            Ok(bytes.len() as u64)
        }
        fn create_directory_at(this, folder, path: String) -> () [uses path: Change] {
            Ok(folder.volume.create_folder(&folder.resolve(&path)?)?)
        }
        fn remove_directory_at(this, folder, path: String) -> () [uses path: List] {
            Ok(folder.volume.remove(&folder.resolve(&path)?, true)?)
        }
        fn unlink_file_at(this, folder, path: String) -> () [uses path: Change] {
            Ok(folder.volume.remove(&folder.resolve(&path)?, false)?)
        }
        fn readlink_at(this, folder, path: String) -> String [uses path: Look] {
            Err(folder.find(&path).err().unwrap_or(ErrorCode::Invalid).into())
        }
    }

    async fn open_at(
        &mut self,
        handle: Handle,
        follow: PathFlags,
        path: String,
        how: OpenFlags,
        flags: DescriptorFlags,
    ) -> FsResult<Handle> {
        if let Some(folder) = self.in_memory(&handle) {
            return self.push(folder.open(&path, how, flags)?);
        }
        let granted_path = taped::before_use(self.0, handle.rep(), &path, taped::use_of_opening(how)).await?;
        let opened = self.granted().open_at(handle, follow, path, how, flags).await?;
        taped::opened(self.0, opened.rep(), granted_path);
        Ok(opened)
    }

    async fn read_directory(&mut self, handle: Handle) -> FsResult<Resource<DirectoryEntryStream>> {
        if let Some(folder) = self.in_memory(&handle) {
            let (entries, charge) = folder.list()?;
            return self.push(Listing(entries.into_iter(), charge));
        }
        let is_taped = taped::before_use(self.0, handle.rep(), "", FileUse::List).await?.is_some();
        let listing = self.granted().read_directory(handle).await?;
        if is_taped { self.sorted(listing).await } else { Ok(listing) }
    }

    async fn rename_at(&mut self, from: Handle, old: String, to: Handle, new: String) -> FsResult<()> {
        match (self.in_memory(&from), self.in_memory(&to)) {
            (None, None) => {
                taped::before_use(self.0, from.rep(), &old, FileUse::Read).await?;
                taped::before_use(self.0, to.rep(), &new, FileUse::Change).await?;
                self.granted().rename_at(from, old, to, new).await
            }
            (Some(from), Some(to)) if std::sync::Arc::ptr_eq(&from.volume, &to.volume) => {
                Ok(from.volume.rename(&from.resolve(&old)?, &to.resolve(&new)?)?)
            }
            _ => Err(ErrorCode::CrossDevice.into()),
        }
    }

    async fn link_at(&mut self, from: Handle, flags: PathFlags, old: String, to: Handle, new: String) -> FsResult<()> {
        match (self.in_memory(&from), self.in_memory(&to)) {
            (None, None) => self.granted().link_at(from, flags, old, to, new).await,
            _ => Err(ErrorCode::NotPermitted.into()),
        }
    }

    /// No guest may make a symbolic link, for the reason that `symlinks` gives.
    async fn symlink_at(&mut self, _: Handle, _: String, _: String) -> FsResult<()> {
        Err(ErrorCode::NotPermitted.into())
    }

    async fn is_same_object(&mut self, a: Handle, b: Handle) -> wasmtime::Result<bool> {
        match (self.in_memory(&a), self.in_memory(&b)) {
            (None, None) => self.granted().is_same_object(a, b).await,
            (a, b) => Ok(a.map(|it| it.node.number) == b.map(|it| it.node.number)),
        }
    }

    fn read_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynInputStream>> {
        match self.in_memory(&handle) {
            Some(folder) if folder.node.is_folder() => Err(ErrorCode::IsDirectory.into()),
            Some(file) => self.push::<DynInputStream, _>(Box::new(FileStream { file, offset: Some(offset) })),
            None => self.granted().read_via_stream(handle, offset),
        }
    }

    fn write_via_stream(&mut self, handle: Handle, offset: u64) -> FsResult<Resource<DynOutputStream>> {
        match self.in_memory(&handle) {
            Some(file) => self.writer(file, Some(offset)),
            None => self.granted().write_via_stream(handle, offset),
        }
    }

    fn append_via_stream(&mut self, handle: Handle) -> FsResult<Resource<DynOutputStream>> {
        match self.in_memory(&handle) {
            Some(file) => self.writer(file, None),
            None => self.granted().append_via_stream(handle),
        }
    }

    fn drop(&mut self, handle: Handle) -> wasmtime::Result<()> {
        match self.in_memory(&handle) {
            Some(_) => Ok(self.0.ctx().table.delete(Resource::<Descriptor>::new_own(handle.rep())).map(drop)?),
            None => HostDescriptor::drop(&mut self.granted(), handle),
        }
    }
}

impl HostDirectoryEntryStream for FilesystemView<'_> {
    async fn read_directory_entry(
        &mut self,
        handle: Resource<DirectoryEntryStream>,
    ) -> FsResult<Option<DirectoryEntry>> {
        match self.0.ctx().table.get_mut(&Resource::<Listing>::new_borrow(handle.rep())) {
            Ok(listing) => Ok(listing.0.next()),
            // The handle is of another type, so it is a granted folder's.
            Err(_) => self.granted().read_directory_entry(handle).await,
        }
    }

    fn drop(&mut self, handle: Resource<DirectoryEntryStream>) -> wasmtime::Result<()> {
        let (table, listing) = (self.0.ctx().table, Resource::<Listing>::new_own(handle.rep()));
        if table.get(&listing).is_ok() {
            return Ok(table.delete(listing).map(drop)?);
        }
        HostDirectoryEntryStream::drop(&mut self.granted(), handle)
    }
}

fn identity(node: &Node) -> MetadataHashValue {
    MetadataHashValue { lower: node.number, upper: 0 }
}
