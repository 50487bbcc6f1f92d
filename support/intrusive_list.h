// A doubly linked list whose links lie in its elements. It owns nothing and never allocates.
#pragma once

#include <cstddef>
#include <utility>

namespace gloo_rocm {

/// The base of an element, which is in at most one list at a time and must not move meanwhile.
struct ListHook {
  ListHook* previous_in_list = nullptr;
  ListHook* next_in_list = nullptr;

  bool is_listed() const { return next_in_list != nullptr; }
};

template <class Element>
class IntrusiveList {
 public:
  struct Iterator {
    using difference_type = std::ptrdiff_t;
    using value_type = Element;

    Element& operator*() const { return static_cast<Element&>(*hook); }
    Iterator& operator++() { return hook = hook->next_in_list, *this; }
    Iterator operator++(int) { return {std::exchange(hook, hook->next_in_list)}; }
    bool operator==(const Iterator&) const = default;

    ListHook* hook = nullptr;
  };

  IntrusiveList() = default;
  IntrusiveList(const IntrusiveList&) = delete;
  IntrusiveList& operator=(const IntrusiveList&) = delete;
  ~IntrusiveList() = default;

  Iterator begin() const { return {ends_.next_in_list}; }
  Iterator end() const { return {&ends_}; }
  Element& front() const { return *begin(); }
  std::size_t size() const { return size_; }
  bool empty() const { return size_ == 0; }

  void push_back(Element& element) noexcept {
    ListHook& hook = element;
    hook = {ends_.previous_in_list, &ends_};
    hook.previous_in_list->next_in_list = ends_.previous_in_list = &hook;
    ++size_;
  }

  void remove(Element& element) noexcept {
    ListHook& hook = element;
    hook.previous_in_list->next_in_list = hook.next_in_list;
    hook.next_in_list->previous_in_list = hook.previous_in_list;
    hook = {};
    --size_;
  }

  Element& pop_front() noexcept {
    Element& first = front();
    remove(first);
    return first;
  }

  /// Does not touch the elements, which may have been destroyed already.
  void forget_all() noexcept {
    ends_ = {&ends_, &ends_};
    size_ = 0;
  }

 private:
  mutable ListHook ends_{&ends_, &ends_};  // Closes the ring.
  std::size_t size_ = 0;
};

}  // namespace gloo_rocm
