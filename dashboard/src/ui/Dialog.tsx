import type { ComponentChildren } from "preact";
import { useLayoutEffect, useRef } from "preact/hooks";
import { IconButton } from "./Icon";

export function Dialog(props: { title: string; onClose: () => void; children: ComponentChildren }) {
  const dialog = useRef<HTMLDialogElement>(null);
  useLayoutEffect(() => {
    const element = dialog.current;
    element?.showModal();
    // Closing gives the focus back to what opened it.
    return () => element?.close();
  }, []);
  return (
    <dialog ref={dialog} aria-label={props.title} onCancel={props.onClose}>
      <div class="bar">
        <h2 class="grow">{props.title}</h2>
        <IconButton name="close" label="Close" onClick={props.onClose} />
      </div>
      {props.children}
    </dialog>
  );
}
