//! Accounts, profiles and follows.

use record_layer::prelude::*;

use crate::error::{ConduitError, Result};
use crate::model::{Follow, User};

/// A user as the viewer of a request sees them.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub username: String,
    pub bio: Option<String>,
    pub image: Option<String>,
    pub is_followed: bool,
}

pub async fn register_user(
    tx: &WriteTx,
    username: &str,
    email: &str,
    password_hash: &str,
) -> Result<User> {
    let user = User {
        id: tx.next_key::<User>().await?,
        username: username.into(),
        email: email.into(),
        password_hash: password_hash.into(),
        bio: None,
        image: None,
    };
    tx.insert(&user).await?;
    Ok(user)
}

pub async fn update_user(tx: &WriteTx, id: u64, change: impl FnOnce(&mut User)) -> Result<User> {
    let updated = tx.try_update::<User, ConduitError>(id, |user| {
        change(user);
        Ok(())
    });
    updated.await?.ok_or(ConduitError::NotFound { resource: "user" })
}

/// The user whose password hash a login checks.
pub async fn find_user_by_email(tx: &ReadTx, email: &str) -> Result<User> {
    find_user(tx, User::fields().email().eq(email)).await
}

pub async fn get_profile(tx: &ReadTx, viewer: Option<u64>, username: &str) -> Result<Profile> {
    let user = find_user(tx, User::fields().username().eq(username)).await?;
    Ok(load_profiles(tx, viewer, vec![user]).await?.remove(0))
}

pub async fn set_followed(
    tx: &WriteTx,
    follower: u64,
    username: &str,
    is_followed: bool,
) -> Result<()> {
    let followee = find_user(tx, User::fields().username().eq(username)).await?.id;
    if is_followed {
        tx.put(&Follow { follower, followee }).await?;
    } else {
        tx.delete::<Follow>((follower, followee)).await?;
    }
    Ok(())
}

/// The profile of each of `users`, in one round trip.
pub async fn load_profiles(
    tx: &ReadTx,
    viewer: Option<u64>,
    users: Vec<User>,
) -> Result<Vec<Profile>> {
    let keys = users.iter().filter_map(|user| Some((viewer?, user.id)));
    let mut follows = tx.get_many::<Follow>(keys).await?.into_iter();
    let to_profile = |User { username, bio, image, .. }| Profile {
        username,
        bio,
        image,
        is_followed: follows.next().flatten().is_some(),
    };
    Ok(users.into_iter().map(to_profile).collect())
}

async fn find_user(tx: &ReadTx, predicate: Predicate<User>) -> Result<User> {
    let user = tx.first(User::find().filter(predicate)).await?;
    user.ok_or(ConduitError::NotFound { resource: "user" })
}
