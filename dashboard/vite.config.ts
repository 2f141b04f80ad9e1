import { defineConfig } from "vite";

export default defineConfig({
  base: "./",
  build: {
    modulePreload: false,
    license: { fileName: "licenses.md" },
    // The binary embeds these files by name.
    rolldownOptions: { output: { entryFileNames: "app.js", assetFileNames: "app[extname]" } },
  },
  server: { proxy: { "/v1": "http://127.0.0.1:7420" } },
});
