//! The memory of a delete does not grow with its cascade.

use kv_core::embedded::SimulatedDisk;
use record_layer::limits::CASCADE_BYTES;
use record_layer::prelude::*;

use crate::support::executor::SimulatedClock;
use crate::support::simulated_node::SimulatedNode;

#[record]
struct Album {
    #[key]
    id: u32,
}

#[record]
struct Photo {
    #[key]
    id: u32,
    #[references(Album, cascade)]
    album: u32,
    pixels: Vec<u8>,
}

#[test]
fn deleting_a_cascade_of_large_records_takes_bounded_memory() {
    let node = SimulatedNode::start(&SimulatedDisk::new(0), &SimulatedClock::default(), 8 << 20, 0)
        .unwrap();
    let builder = node.db.store("photos").with::<Album>().with::<Photo>();
    let store = node.block_on(builder.open()).unwrap();
    node.block_on(store.load([Album { id: 0 }])).unwrap();
    // 75 MB in total.
    let photos = (0..1500).map(|id| Photo { id, album: 0, pixels: vec![id as u8; 50_000] });
    node.block_on(store.load(photos)).unwrap();

    let memory = allocation_counter::measure(|| {
        let result = node.block_on(store.write(async |tx| tx.delete::<Album>(0).await));
        assert_eq!(result.unwrap_err().kind(), ErrorKind::TooLarge);
    });
    assert!(memory.bytes_max < CASCADE_BYTES as u64 * 3 / 2, "{memory:?}");
    let memory = allocation_counter::measure(|| {
        assert_eq!(node.block_on(store.delete_all(Album::all())).unwrap(), 1);
    });
    assert!(memory.bytes_max < CASCADE_BYTES as u64, "{memory:?}");
    let count_photos = store.read(async |tx| tx.count(Photo::all()).await);
    assert_eq!(node.block_on(count_photos).unwrap(), 0);
}
