#pragma once

#include <atomic>
#include <utility>

namespace verbena::verbs {

/// Base class of an object that cannot be destroyed while others are built on it.
class Shared {
 public:
  unsigned users() const { return users_.load(); }

 private:
  template <class>
  friend class Use;
  std::atomic<unsigned> users_{0};
};

/// A pointer, possibly null, that counts as a user of its target.
template <class T>
class Use {
 public:
  Use() = default;
  explicit Use(T* target) : target_(target) {
    if (target_ != nullptr) ++target_->users_;
  }
  Use(const Use& other) : Use(other.target_) {}
  Use& operator=(Use other) noexcept {
    std::swap(target_, other.target_);
    return *this;
  }
  ~Use() {
    if (target_ != nullptr) --target_->users_;
  }

  T* get() const { return target_; }
  T* operator->() const { return target_; }
  T& operator*() const { return *target_; }
  explicit operator bool() const { return target_ != nullptr; }

 private:
  T* target_ = nullptr;
};

/// A protection domain is only an identity.
class Domain : public Shared {};

}  // namespace verbena::verbs
